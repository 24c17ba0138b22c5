"""Records which of its alternative algorithms a fit used."""


def record_successes(monkeypatch, module, function_name):
    """Return a list that gets, for each later call of the function, whether its result is not None."""
    successes, function = [], getattr(module, function_name)

    def call_and_record(*arguments):
        successes.append((result := function(*arguments)) is not None)
        return result

    monkeypatch.setattr(module, function_name, call_and_record)
    return successes
