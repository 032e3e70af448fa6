"""The `keras-curriculum` command. It loads neither Keras nor TensorFlow."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from keras_curriculum.dynamics import Dynamics
from keras_curriculum.reporting import findings, spreadsheet


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-curriculum", description="Read a saved record, even while its run is training."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    report = commands.add_parser("report", help="write an HTML report")
    issues = commands.add_parser("issues", help="list the labels that look wrong")
    for command in (report, issues):
        command.add_argument("run", metavar="RUN", help="a save_dir, or a file from Dynamics.save")
        command.add_argument("--class-names", nargs="+", metavar="NAME", help="in class order")
    report.add_argument("-o", "--output", default="report.html", help="default: report.html")
    issues.add_argument("--csv", metavar="FILE", help="write the whole ranking to this file")
    issues.add_argument("--top", type=int, default=20, help="rows to print; default: 20")
    return parser


def _run(options: argparse.Namespace) -> None:
    target = options.output if options.command == "report" else options.csv
    if target and Path(target).suffix == ".npz":
        raise ValueError(f"{target} looks like a record. Choose another name for the output.")
    dynamics = Dynamics.load(options.run)
    if not dynamics.epochs:
        raise ValueError(f"{options.run} has no finished epoch yet. Try again after the first.")
    if options.command == "report":
        dynamics.report(target, class_names=options.class_names)
    else:
        issues = dynamics.label_issues()
        top = spreadsheet.with_names(issues.head(options.top), dynamics, options.class_names)
        print(findings.headline(dynamics, issues), top.round(3).to_string(), sep="\n")
        if target:
            spreadsheet.write_issues(dynamics, target, options.class_names, issues)
    if target:
        print(f"Wrote {target} from {dynamics.num_epochs} epochs.")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _run(_parser().parse_args(arguments))
    except (ValueError, OSError) as error:
        print(f"keras-curriculum: {error}", file=sys.stderr)
        return 1
    return 0
