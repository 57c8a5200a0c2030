"""`tunnelmap sweep` trains and judges a grid of networks."""

import argparse

from tunnelmap.commands.arguments import folder_path
from tunnelmap.errors import InputError

_EXAMPLES = """examples:
  tunnelmap sweep +grid=alpha
  tunnelmap sweep 'model.alpha=[0.1,1,10]' 'model.depth=[5,10]' seeds=256 out=runs/mine
  tunnelmap sweep +grid=alpha data=file data.path=points.csv model.activation=relu
  tunnelmap sweep +grid=alpha model.block=mine.Gate model.args.hidden=4
  tunnelmap sweep 'model.depth=[5,10,20]' 'model.delta=1/sqrt(depth)' executor=local
  tunnelmap sweep -m model.alpha=0.1,1,10 'train.weight_decay=range(0,0.03,0.01)'
  tunnelmap sweep +grid=alpha refine=alpha refine_width=0.05
  tunnelmap sweep +grid=phase dry_run=true
  tunnelmap sweep +grid=phase shard=3/8
  tunnelmap sweep +grid=phase cluster.address=head:6379

A list is an axis, and a number may be a formula in other settings.
The same command again resumes a study; more seeds or values extend it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EXAMPLES, argparse.RawDescriptionHelpFormatter
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-h", "--help", action="store_true", help="show this, the presets and every setting")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="accepted: a=1,2 is an axis with or without it"
    )
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the composed settings, and run nothing")
    parser.add_argument("-p", "--package", metavar="GROUP", help="with --cfg, print only this group")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, work out what no axis changes")
    parser.add_argument(
        "-cd", "--config-dir", type=folder_path, metavar="DIR", help="more config groups, as DIR/grid/"
    )
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="a file in that folder to start from")
    parser.set_defaults(usage=parser.format_help)


def run(arguments: argparse.Namespace) -> None:
    if arguments.help:
        from tunnelmap.config import manual

        print(f"{arguments.usage()}\n{manual.help_text(arguments.config_dir)}")
        return
    from tunnelmap.config import compose, grid

    if not arguments.cfg and (arguments.package or arguments.resolve):
        raise InputError("--package and --resolve need --cfg job")
    config = compose.composed(arguments.settings, folder=arguments.config_dir, name=arguments.config_name)
    if arguments.cfg:
        values = grid.resolved(config.values) if arguments.resolve else config.values
        print(config._replace(values=values).as_yaml(arguments.package), end="")
        return
    from tunnelmap.sweeps.run import print_result, sweep_of

    if result := sweep_of(config):
        print_result(result)
