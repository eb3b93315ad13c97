"""Train and score one run, a sweep or a whole study. Repeating a command does only what is left.

examples:
  disweep run study=quick
  disweep run model=beta_vae strength=4 dataset=cars3d seed=0 steps=2000
  disweep run -m model=beta_vae,beta_tcvae strength=1,4 seed=0,1
  disweep run study=paper cluster=slurm dry_run=true

models:  beta_vae, annealed_vae, factor_vae, beta_tcvae, dip_vae_i, dip_vae_ii
         on pairs: gvae, mlvae, ada_gvae, ada_mlvae; with a few labels: s2_beta_vae and so on, supervised
studies: quick, pilot, paper, dip_vae, dip_vae_small, supervision_small, udr, fairness, weak, few_labels,
         few_labels_unsupervised, traeuble, roth
`disweep data list` names the datasets, and `disweep run --cfg job` prints every key.
"""

import argparse
from pathlib import Path

from disweep.common.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        *("-cd", "--config-dir", "-cp", "--config-path"),
        type=Path,
        metavar="DIR",
        help="a folder of your own YAML files and modules",
    )
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="your own primary config in that folder")
    parser.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and run nothing"
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg: print this key alone")
    parser.add_argument(
        "--resolve", action="store_true", help="with --cfg: print the values that the run gets"
    )
    parser.add_argument(
        *("-i", "--info"),
        nargs="?",
        const="defaults",
        metavar="defaults",
        help="list the YAML files that make the config, and run nothing",
    )


def main(arguments: argparse.Namespace) -> int:
    from disweep.sweep import launch
    from disweep.sweep.planning import plan, print_config

    given = arguments.overrides, arguments.config_dir, arguments.config_name
    if arguments.info:
        # `--info model=factor_vae` has an override where Hydra's kind of information may stand.
        arguments.overrides[:0] = [arguments.info] if "=" in arguments.info else []
        print(print_config.files(*given))
    elif arguments.cfg:
        print(
            print_config.config(*given, arguments.cfg, arguments.package, resolve=arguments.resolve), end=""
        )
    elif arguments.resolve or arguments.package:
        raise InputError("--resolve and --package say what --cfg prints. Add --cfg job.")
    else:
        return launch.launch(plan.jobs_of(*given, multirun=arguments.multirun))
    return 0
