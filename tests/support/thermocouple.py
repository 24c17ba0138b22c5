import re

import numpy as np


def read_thermocouple_table(reference_data):
    """NIST's type K table: the temperatures from 0 to 500 °C, and their voltages."""
    voltages = {}
    for line in (reference_data / "real/type_k.tab").read_text("latin-1").splitlines():
        if re.fullmatch(r"\s*\d+(\s+\d+\.\d{3}){11}\s*", line):
            start, *values = line.split()
            voltages |= dict(enumerate(map(float, values), int(start)))
    return np.arange(501.0), np.array([voltages[temperature] for temperature in range(501)])
