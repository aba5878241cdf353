"""What a bundle holds, as plain data and in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gatewayd.terminal import plural
from runtime import archive
from runtime.bundle import Bundle, Detector
from runtime.explanation import json_number, shown
from runtime.model import Model
from runtime.network import Network

NAMES_SHOWN = 12


def describe_bundle(bundle: Bundle) -> dict[str, Any]:
    return {
        "type": "model",
        "format": archive.VERSION,
        "model": bundle.label,
        "domain": bundle.domain,
        "layout": bundle.layout or None,
        "classes": list(bundle.classes),
        "sequences_by": bundle.order and {"time": list(bundle.order.time), "entity": list(bundle.order.entity)},
        "detectors": list(map(_detector, bundle.detectors)),
        "provenance": bundle.provenance,
    }


def _detector(detector: Detector) -> dict[str, Any]:
    gate, screen = detector.gate, detector.screen
    return {
        "kind": detector.kind or None,
        "classes": list(detector.classes),
        "features": [
            {"name": one.name, "usual": shown(one, one.usual), "categories": len(one.categories)}
            for one in detector.inputs
        ],
        "gate": gate and {"feature": detector.inputs[gate.feature].name, "least": gate.least},
        "screen": screen and {"clears": screen.clears, **_model(screen.model, detector)},
        **_model(detector.model, detector),
    }


def _model(model: Model, detector: Detector) -> dict[str, Any]:
    members = []
    for number, member in enumerate(model.members):
        own = None if model.mlp else np.trace(model.weights, -number * len(model.bias)) / len(model.bias)
        members.append(
            {
                "name": member.name,
                "weight": json_number(own),
                "features": [detector.inputs[column].name for column in member.columns],
                "trees": len(member.forest.trees) if member.forest else 0,
                "nodes": len(member.forest.nodes) if member.forest else 0,
                "network": member.network and _network(member.network),
            }
        )
    meta = "mlp" if model.mlp else "vote" if model.vote else "logistic regression"
    return {"threshold": model.threshold, "length": model.length, "meta_learner": meta, "members": members}


def _network(network: Network) -> dict[str, Any]:
    return {"bytes": len(network.graph), "int8": b"MatMulInteger" in network.graph, "outputs": network.answers.shape[1]}


def in_words(about: dict[str, Any]) -> Iterator[str]:
    use = f"for the daemon's {about['domain'].upper()} features" if about["domain"] else "for `gatewayd predict`"
    yield f"{about['model']}: {use}" + f" on {about['layout']} tables" * bool(about["layout"] and not about["domain"])
    if isinstance(data := about["provenance"].get("data"), dict):
        yield f"Trained on {_some(data.get('files', []))}"
        if data.get("left_out"):
            yield f"Left out: {_some(data['left_out'])}"
    if texts := [one["name"] for one in about["detectors"][0]["features"] if one["categories"]]:
        yield f"Read as categories: {_some(texts)}"
    if order := about["sequences_by"]:
        yield f"Sequences: by {', '.join(order['entity'])}, in the order of {', '.join(order['time'])}"
    for detector in about["detectors"]:
        yield ""
        yield f"{(detector['kind'] or 'table').capitalize()} rows: {_some(detector['classes'])}"
        if gate := detector["gate"]:
            yield f"  gate           {gate['feature']} of {gate['least']:g} or more"
        if screen := detector["screen"]:
            trees = plural(screen["members"][0]["trees"], "tree")
            yield f"  screen         {trees}; clears scores under {screen['clears']:.3g}"
        for member in detector["members"]:
            parts = [plural(len(member["features"]), "feature")]
            if network := member["network"]:
                parts.append(f"{'int8' if network['int8'] else 'float32'} over {plural(detector['length'], 'step')}")
            parts += [plural(member["trees"], "tree")] * bool(member["trees"])
            parts += [f"weight {member['weight']:.2f}"] if member["weight"] is not None else []
            yield f"  {member['name']:14} {', '.join(parts)}"
        threshold = (
            "no class is benign" if detector["threshold"] is None else f"flags scores from {detector['threshold']:.4g}"
        )
        yield f"  meta-learner   {detector['meta_learner']}; {threshold}"


def _some(names: list[str]) -> str:
    return ", ".join(map(str, names[:NAMES_SHOWN])) + f" and {len(names) - NAMES_SHOWN} more" * (
        len(names) > NAMES_SHOWN
    )
