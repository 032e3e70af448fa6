"""The `keras-curriculum` command. Reading a record loads neither Keras nor TensorFlow."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from keras_curriculum.dynamics import Dynamics
from keras_curriculum.errors import CurriculumWarning
from keras_curriculum.review import findings, spreadsheet
from keras_curriculum.review.data_file import read_data_file
from keras_curriculum.review.decisions.table import read_sheets
from keras_curriculum.review.review import Review


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-curriculum", description="Review the labels of a saved or running run."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    report = commands.add_parser("report", help="write the review page")
    issues = commands.add_parser("issues", help="list the labels that the model flags")
    for command in (report, issues):
        add = command.add_argument
        add("run", metavar="RUN", help="a save_dir, or a file from Dynamics.save")
        add("--class-names", nargs="+", metavar="NAME", help="in class order")
        add("--decisions", action="append", metavar="FILE", help="a review so far; repeat to merge")
        add("--data", metavar="FILE", help="examples to show: csv, tsv, jsonl, parquet, txt or npy")
        add("--columns", nargs="+", metavar="NAME", help="columns of --data to show; default: all")
        add("--id-column", metavar="NAME", help="joins --data by id; default: by row order")
    report.add_argument("-o", "--output", default="report.html", help="default: report.html")
    report.add_argument("--limit", type=int, default=2000, help="most suspects; default: 2000")
    issues.add_argument("--csv", metavar="FILE", help="write the whole ranking to this file")
    issues.add_argument("--top", type=int, default=20, help="rows to print; default: 20")
    add = commands.add_parser("apply", help="write a corrected copy of your data").add_argument
    add("data", metavar="DATA", help="a csv, tsv, jsonl or parquet table, or a folder of images")
    add("--decisions", action="append", metavar="FILE", required=True, help="repeat to merge")
    add("-o", "--output", required=True, help="the copy; it must not exist yet")
    add("--label-column", nargs="+", default=[], metavar="NAME", help="or one per tag or output")
    add("--id-column", metavar="NAME", help="default: row numbers")
    add("--class-names", nargs="+", metavar="NAME", help="in class order, if the file lacks them")
    return parser


def _apply(options: argparse.Namespace) -> None:
    source, target = Path(options.data), Path(options.output)
    if target.exists() or source.resolve() in target.resolve().parents:
        raise ValueError(f"{target} exists, or lies within the data. Choose another name.")
    sheets = read_sheets(options.decisions)

    from keras_curriculum.review import applying_files  # Its fingerprints need Keras.

    if source.is_dir():
        made = applying_files.apply_to_folder(source, target, sheets)
    else:
        columns = options.label_column, options.id_column
        made = applying_files.apply_to_table(source, target, sheets, *columns, options.class_names)
    print(f"Wrote {target}: {len(set(made.relabelled))} relabelled, {len(made.dropped)} dropped.")


def _check_options(options: argparse.Namespace, target: str | None) -> None:
    if not options.data and (options.columns or options.id_column):
        raise ValueError("--columns and --id-column describe a data file. Name it with --data.")
    if target and Path(target).suffix == ".npz":
        raise ValueError(f"{target} looks like a record. Choose another name for the output.")
    # An exported CSV carries the decisions on, so it may replace the file that they came from.
    sources = [options.data, *((options.command == "report" and options.decisions) or [])]
    if target and any(Path(target).resolve() == Path(name).resolve() for name in sources if name):
        raise ValueError(f"{target} is one of the inputs. Choose another name for the output.")


def _run(options: argparse.Namespace) -> None:
    target = options.output if options.command == "report" else options.csv
    _check_options(options, target)
    dynamics = Dynamics.load(options.run)
    if not dynamics.epochs:
        raise ValueError(f"{options.run} has no finished epoch yet. Try again after the first.")
    data = None
    if options.data:
        data = read_data_file(Path(options.data), dynamics.ids, options.columns, options.id_column)
    if options.command == "report":
        dynamics.report(
            target, data, options.class_names, decisions=options.decisions, limit=options.limit
        )
    else:
        review = Review(dynamics, options.class_names, options.decisions)
        top = spreadsheet.readable(review, review.issues.head(options.top), data)
        print(findings.headline(review), *findings.about_true_share(review), sep="\n")
        print(top.to_string(float_format="{:.4g}".format, max_colwidth=80))
        if target:
            spreadsheet.write_issues(review, target, data)
    if target:
        print(f"Wrote {target} from {dynamics.num_epochs} epochs.")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", CurriculumWarning)
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)  # type: ignore[assignment]
            (_apply if options.command == "apply" else _run)(options)
    except (ValueError, OSError, ImportError) as error:
        print(f"keras-curriculum: {error}", file=sys.stderr)
        return 1
    return 0
