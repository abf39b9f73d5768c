"""A pipeline must write the bytes that its commands write in turn, which other checks judge."""

import json

from tests.random_graphs.hosts import expect

STEPS = [
    ("fold", {}),
    ("sanitize", {"fold_constants": True}),
    ("cast", {"to": "fp16"}),
    ("cast", {"to": "fp32"}),
    ("prune", {}),
]


def pipeline(subject):
    steps = subject.random.choices(STEPS, k=subject.random.randint(2, 3))
    steps += [("strip", {}), ("reconstruct", {"seed": 1})] * subject.chance(0.2)
    source = subject.path
    for name, options in steps:
        source, _ = subject.command(name, source, **options)
    recipe = subject.folder / "recipe.yaml"
    recipe.write_text(json.dumps([{name: options} for name, options in steps]))
    path, _ = subject.command("pipeline", recipe=recipe)
    expect(path.read_bytes() == source.read_bytes(), "it differs from its commands in turn")
    subject.read(path)
    return path.read_bytes() != subject.path.read_bytes()
