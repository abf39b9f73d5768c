"""extract and insert must give what the same edit gives in Python."""

from tests.random_graphs import edits
from tests.random_graphs.subject import required_inputs


def extract(subject):
    values = subject.computed_values
    if not values:
        return False
    outputs = subject.some(values, 3)
    inner = [value for value in values if value not in outputs]
    cuts = subject.some(inner, 3) if subject.chance(0.7) else []
    part = edits.cut(subject.model, cuts, outputs)
    inputs = [port.name for port in required_inputs(part)]
    cuts = [value for value in cuts if value.name in inputs]

    # To this command an input with a default is a weight.
    required = [port.name for port in required_inputs(subject.model)]
    feeds = [
        {name: subject.case.feeds[n][name] for name in required} for n in subject.oracle.trials
    ]
    sample = subject.sample(feeds[0])
    if cuts:
        found = subject.hosts.run(edits.with_outputs(subject.model, cuts), feeds, optimized=False)
        if any(isinstance(arrays, str) for arrays in found):
            subject.tally["cuts whose tensors the runtime cannot give"] += 1
            return False
        feeds = [feed | arrays for feed, arrays in zip(feeds, found, strict=True)]
        feeds = [{name: feed[name] for name in inputs if name in feed} for feed in feeds]
    else:
        part, inputs = edits.with_outputs(subject.model, outputs), []
    names = [value.name for value in outputs]
    path, report = subject.command("extract", inputs=inputs, outputs=names, load_inputs=sample)
    subject.judge(path, subject.oracle_for(part, feeds))
    return report["nodes_after"] < report["nodes_before"]


def insert(subject):
    values = subject.case.values
    floats = [value for value in subject.computed_values if value.is_float]
    if not floats:
        return False
    target = subject.random.choice(floats)
    # A value that goes into a comparison must stay exact.
    earlier = [
        value.name
        for value in values[: values.index(target) + 1]
        if value.is_like(target) and value.exact >= target.exact and value.bound <= target.bound
    ]
    other = subject.random.choice(earlier)
    op, inputs, attributes = subject.random.choice(
        [
            ("Neg", [target.name], {}),
            ("LeakyRelu", [other], {"alpha": 0.5}),
            ("Min", [other, target.name], {}),
        ]
    )
    path, _ = subject.command(
        "insert", op=op, inputs=inputs, outputs=[target.name], attrs=attributes or None
    )
    edited = edits.with_node(subject.model, op, inputs, target.name, **attributes)
    subject.judge(path, subject.oracle_for(edited))
    return True
