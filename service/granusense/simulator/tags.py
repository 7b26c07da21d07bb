"""What the simulated plant measures and what it knows to be true, each with its unit."""

TAGS: dict[str, str] = {
    "inlet_air_volume": "m³/min",
    "inlet_air_temperature": "°C",
    "inlet_air_humidity": "g/kg",
    "spray_rate": "g/min",
    "spray_air_volume": "NL/min",
    "product_temperature": "°C",
    "exhaust_air_temperature": "°C",
    "exhaust_air_humidity": "%RH",
    "exhaust_absolute_humidity": "g/kg",
    "atomisation_pressure": "bar",
    "plenum_pressure": "mbar",
    "exhaust_air_pressure": "mbar",
    "product_pressure_drop": "mbar",
    "filter_pressure_drop": "mbar",
    "ambient_temperature": "°C",
    "ambient_humidity": "%RH",
    "binder_sprayed": "kg",
}

QUALITIES: dict[str, str] = {"lod": "%", "dv10": "µm", "dv25": "µm", "dv50": "µm", "dv75": "µm", "dv90": "µm"}
