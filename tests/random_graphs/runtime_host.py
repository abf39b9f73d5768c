"""ONNX Runtime's side of the checks. It runs in a child process."""

import onnxruntime

onnxruntime.set_default_logger_severity(4)


def run(model, feeds, optimized, settings):
    """For each feed, the outputs by name or the error's text. `model` is a path or bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More would spin beside the other jobs.
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in settings:
        options.add_session_config_entry(key, value)
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        return [f"does not load: {error}"] * len(feeds)
    names = [output.name for output in session.get_outputs()]

    def outcome(feed):
        try:
            return dict(zip(names, session.run(None, feed), strict=True))
        except Exception as error:
            return f"does not run: {error}"

    return [outcome(feed) for feed in feeds]
