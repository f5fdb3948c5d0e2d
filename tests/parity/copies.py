"""Measure placelab's `copies` and nodes against the step that TensorFlow finally runs.

    scripts/parity copies MODEL... [--gpus N] [--soft] [--batch N] [--causes] [--list] [--json FILE]

A MODEL is a file, or `keras:NAME` from keras_steps.py. Only transfers that cross the bus count,
each once, even if in a loop. Two copies are the same if they go the same way and have the same
tensor, or else the same consumer, or else the same type and a size that is over 64 bytes or
unknown. Two nodes are the same if they have the same name; plumbing, and what placelab folds,
merges or prunes, are left out.

Exits with 1 below a precision of 95% or a recall of 98%, or if a copy of 1 KiB or more is missed.

--causes adds Grappler's passes one at a time, in its order, and blames the pass from which a copy
or node is gone, or there, for good. What differs with no pass at all is "before Grappler".
"""

import argparse
import collections
import dataclasses
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tf_final
from tf_final import PASSES, Record, Target

BIN = Path(__file__).resolve().parents[2] / "build/release/bin"
PLUMBING = {
    *("Const", "HostConst", "Identity", "IdentityN", "NoOp", "Placeholder", "VarHandleOp"),
    *(
        "_Arg",
        "_DeviceArg",
        "_Retval",
        "_DeviceRetval",
        "PartitionedCall",
        "StatefulPartitionedCall",
    ),
    *("Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"),
}


class Copy(NamedTuple):
    tensor: str
    way: tuple[str, ...]
    consumers: tuple[str | None, ...]
    dtype: str
    bytes: int | None


class Subject(NamedTuple):
    report: Record
    """placelab's."""
    final: Callable[[Target], Record]
    wrapper: str = ""
    """The call that placelab puts around a function."""


def plain(name: str | None) -> Any:
    return name and re.sub(r"/_\d+", "/_", name)


def predicted(subject: Subject) -> list[Copy]:
    nodes = {node["name"]: node for node in subject.report["nodes"]}
    copies = []
    for copy in subject.report["copies"]:
        node, _, port = copy["tensor"].rpartition(":")
        if subject.wrapper in (node, copy["consumer"]):
            continue  # A function's arguments and results are its caller's to move.
        way = tuple("host" if "CPU" in copy[end] else copy[end][-5:] for end in ("from", "to"))
        tensor, consumer = (plain(copy[key]) for key in ("tensor", "consumer"))
        dtype = nodes[node]["outputs"][int(port)].partition("[")[0]
        copies.append(Copy(tensor, way, (consumer,), dtype, copy["bytes"]))
    return copies


def real(final: Record) -> list[Copy]:
    return [
        Copy(
            plain(t["tensor"]),
            (t["from_memory"], t["to_memory"]),
            tuple(map(plain, t["consumers"])),
            t["dtype"],
            t["bytes"],
        )
        for t in final["transfers"]
        if t["crosses_bus"]
    ]


def match(left: Sequence[Copy], right: Sequence[Copy]) -> dict[int, int]:
    def alike(a: Copy, b: Copy) -> bool:
        return a.dtype == b.dtype and (a.bytes == b.bytes or None in (a.bytes, b.bytes))

    rules: list[Callable[[Copy, Copy], bool]] = [
        lambda a, b: a.tensor == b.tensor,
        lambda a, b: alike(a, b) and not set(a.consumers).isdisjoint(b.consumers),
        lambda a, b: alike(a, b) and a.bytes == b.bytes and (a.bytes is None or a.bytes > 64),
    ]
    pairs: dict[int, int] = {}
    free = dict(enumerate(right))
    for rule in rules:
        for i, a in enumerate(left):
            if i not in pairs:
                j = next((j for j, b in free.items() if a.way == b.way and rule(a, b)), None)
                if j is not None:
                    pairs[i] = j
                    del free[j]
    return pairs


def open_file(path: Path, args: argparse.Namespace) -> Subject:
    import tf_files  # Not before tf_final.

    command = [str(BIN / "placelab"), "explain", str(path), "--json", "--gpus", str(args.gpus)]
    command += ["--soft"] * args.soft + ["--batch", str(args.batch)] * (args.batch > 0)
    command += ["--fetch", *args.fetch] if args.fetch else []
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    meta, fetches = tf_files.load(path), args.fetch
    if not (fetches or meta.signature_def or "train_op" in meta.collection_def):
        step = {node["name"]: node for node in report["nodes"] if node["in_step"]}
        top = [node for node in meta.graph_def.node if node.name in step]
        used = {name.lstrip("^").partition(":")[0] for node in top for name in node.input}
        last = [node.name for node in top if node.name not in used]
        fetches = [name + ":0" * bool(step[name]["outputs"]) for name in last]
    feeds, fetches = tf_files.choose_step(meta, fetches)
    return Subject(
        report, lambda t: tf_final.session(meta.graph_def, feeds, fetches, t, args.batch)
    )


def open_keras(name: str, args: argparse.Namespace) -> Subject:
    import keras_steps
    import placelab

    batch = args.batch if args.batch > 0 else None
    function = keras_steps.trace(name, args.sees_gpu == "both", batch)
    report, wrapper = placelab.explain(function, gpus=args.gpus).to_dict(), function.graph.name
    if args.sees_gpu == "tensorflow":
        function = keras_steps.trace(name, True, batch)
    return Subject(report, lambda target: tf_final.function(function, target), wrapper)


def work(nodes: Iterable[Record]) -> dict[str, Record]:
    """By name, the nodes that are not constants, identities, calls or control flow."""
    return {plain(node["name"]): node for node in nodes if node["op"] not in PLUMBING}


def compare_nodes(subject: Subject, final: Record, stages: Sequence[Record]) -> Record:
    step = work(node for node in subject.report["nodes"] if node["in_step"])
    ours = {name: node for name, node in step.items() if node["fate"] == "runs"}
    theirs, before = work(final["nodes"]), [work(stage["nodes"]) for stage in stages]

    def cause(name: str) -> str:
        unlike = [
            p
            for p, nodes in zip(PASSES, before, strict=False)
            if (name in nodes) != (name in theirs)
        ]
        return unlike[-1] if unlike else "before Grappler" if stages else "?"

    both = ours.keys() & theirs.keys()
    return {
        "predicted": len(ours),
        "real": len(theirs),
        "both": len(both),
        "folded": len(step) - len(ours),
        "folded_but_runs": sorted((step.keys() - ours.keys()) & theirs.keys()),
        "moved": sorted(n for n in both if not ours[n]["device"].endswith(theirs[n]["device"])),
        "spurious": [(n, ours[n]["op"], cause(n)) for n in ours if n not in both],
        "missed": [(n, theirs[n]["op"], cause(n)) for n in theirs if n not in both],
    }


def blame(copies: Sequence[Copy], stages: Sequence[Sequence[Copy]], present: bool) -> list[str]:
    """For each copy, the stage from which it is always present, or always absent."""
    causes = ["before Grappler"] * len(copies)
    for name, before in zip(PASSES, stages, strict=False):
        pairs = match(copies, before)
        causes = [name if (i in pairs) != present else cause for i, cause in enumerate(causes)]
    return causes


def compare(subject: Subject, target: Target, causes: bool) -> Record:
    final = subject.final(target)
    ours, theirs = predicted(subject), real(final)
    pairs = match(ours, theirs)
    for i, j in pairs.items():  # Either may know a size that the other does not.
        ours[i] = ours[i]._replace(bytes=ours[i].bytes or theirs[j].bytes)
        theirs[j] = theirs[j]._replace(bytes=theirs[j].bytes or ours[i].bytes)
    stages = [
        subject.final(dataclasses.replace(target, off=PASSES[count:]))
        for count in range(len(PASSES) * causes)
    ]
    result: Record = {"nodes": compare_nodes(subject, final, stages)}
    sent = [real(stage) for stage in stages]
    for key, copies, found in ("predicted", ours, pairs), ("real", theirs, set(pairs.values())):
        blamed = blame(copies, sent, key == "real") if causes else ["?"] * len(copies)
        result[key] = [
            copy._asdict() | {"cause": None if i in found else blamed[i]}
            for i, copy in enumerate(copies)
        ]
    return result


def share(part: int, whole: int) -> str:
    return f"{part:,}/{whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def show(name: str, results: Sequence[Record], listed: bool) -> None:
    print(name)
    blamed: Record = collections.defaultdict(collections.Counter)
    for title, key, fault in ("precision", "predicted", "spurious"), ("recall", "real", "missed"):
        copies = [copy for result in results for copy in result[key]]
        right = [copy for copy in copies if copy["cause"] is None]
        sizes = (sum(copy["bytes"] or 0 for copy in some) for some in (right, copies))
        unknown = sum(copy["bytes"] is None for copy in copies)
        print(
            f"  {title} {share(len(right), len(copies))}; bytes {share(*sizes)}, {unknown} unsized"
        )
        for copy in copies:
            if copy["cause"] is not None:
                blamed[copy["cause"]].update({fault: 1, "bytes": copy["bytes"] or 0})
                if listed:
                    print(f"    {fault}:", *copy.values())
    for cause, c in sorted(
        blamed.items(), key=lambda item: -item[1]["spurious"] - item[1]["missed"]
    ):
        print(f"    {cause}: {c['spurious']} spurious, {c['missed']} missed, {c['bytes']:,} bytes")
    show_nodes([result["nodes"] for result in results])


def show_nodes(results: Sequence[Record]) -> None:
    n = {key: sum(r[key] for r in results) for key in ("predicted", "real", "both", "folded")}
    moved, wrong = (sum(len(r[key]) for r in results) for key in ("moved", "folded_but_runs"))
    print(
        f"  nodes: precision {share(n['both'], n['predicted'])},",
        f"recall {share(n['both'], n['real'])}",
    )
    print(f"    {moved} on another device; of {n['folded']:,} called folded, {wrong} run")
    faults = ("spurious", "missed")
    counts = collections.Counter((x[2], f) for r in results for f in faults for x in r[f])
    for cause in dict.fromkeys(cause for (cause, _), _ in counts.most_common()):
        print(
            f"    {cause}: {counts[cause, 'spurious']} spurious, {counts[cause, 'missed']} missed"
        )


def meets_targets(results: Sequence[Record]) -> bool:
    for key, least in ("predicted", 0.95), ("real", 0.98):
        copies = [copy for result in results for copy in result[key]]
        wrong = [copy["bytes"] or 0 for copy in copies if copy["cause"] is not None]
        if len(wrong) > (1 - least) * len(copies) or (
            key == "real" and max(wrong, default=0) >= 1024
        ):
            return False
    return bool(results)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+")
    tf_final.add_options(parser)
    parser.add_argument("--sees-gpu", choices=("tensorflow", "both"), help="whose Keras trace does")
    parser.add_argument("--causes", action="store_true", help="takes 14 times as long")
    parser.add_argument("--list", action="store_true", help="print each disagreement")
    parser.add_argument("--json", type=Path, help="also write every copy and differing node there")
    args = parser.parse_args()
    target, results = Target(args.gpus, soft=args.soft, capability=args.capability), {}
    for name in args.models:
        keras = name.startswith("keras:")
        subject = open_keras(name[6:], args) if keras else open_file(Path(name), args)
        try:
            results[name] = compare(subject, target, args.causes)
        except tf_final.Refused as error:
            print(f"{name}\n  placed by placelab: {subject.report['placed']}; {str(error)[:200]!r}")
            continue
        show(name, [results[name]], args.list)
        sys.stdout.flush()
        if args.json:
            args.json.write_text(json.dumps(results))
    if len(results) > 1:
        show("All", list(results.values()), listed=False)
    sys.exit(not meets_targets(list(results.values())))


if __name__ == "__main__":
    main()
