"""The report's figures. A builder describes one as a `Drawing`; `render` turns that into files."""
