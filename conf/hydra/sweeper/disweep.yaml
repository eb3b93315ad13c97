# disweep plans every sweep itself, and takes the settings of Hydra's basic sweeper.
defaults:
  - basic
