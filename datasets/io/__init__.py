"""What the datasets share: finding, checking, decoding and caching their files."""
