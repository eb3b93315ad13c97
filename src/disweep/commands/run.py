"""Train and score one run, a sweep or a whole study. Repeating a command does only what is left.

examples:
  disweep run study=quick
  disweep run model=beta_vae strength=4 dataset=cars3d seed=0 steps=2000
  disweep run -m model=beta_vae,beta_tcvae strength=1,4 seed=0,1
  disweep run study=paper cluster=slurm dry_run=true

models:  beta_vae, annealed_vae, factor_vae, beta_tcvae, dip_vae_i, dip_vae_ii
studies: quick, pilot, paper, dip_vae, dip_vae_small
`disweep data list` names the datasets, and `disweep run --cfg job` prints every key.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="a folder of your own YAML files and modules"
    )
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the config and run nothing")


def main(arguments: argparse.Namespace) -> int:
    from disweep.sweep.launch import run

    return run(arguments.overrides, arguments.config_dir, only_print=arguments.cfg is not None)
