"""A model with plugins must compute the same through their fallbacks."""

from pathlib import Path

from tests.random_graphs.hosts import expect

PLUGINS = Path(__file__).parents[1] / "plugins"


def replace(subject):
    config = subject.folder / "config.yaml"
    subject.hosts.command("plugin match", subject.path, config, plugin_dir=PLUGINS)
    if "instances" not in config.read_text():
        return False
    path, _ = subject.command("plugin replace", plugin_dir=PLUGINS, config=config)
    if subject.chance(0.3):
        path, _ = subject.command("fold", path)
    names = [function.name for function in subject.judge(path).functions]
    expect(len(set(names)) == len(names), f"TensorRT cannot tell its functions apart: {names}")
    return True
