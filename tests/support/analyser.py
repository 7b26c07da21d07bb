"""An ADI stream on a test server."""

from asyncua import ua

from granusense.opcua.adi import COUNTER, CYCLE, DATA, RESULT

SAMPLING, CLEANING, CALIBRATION, GRAB_SAMPLE = 16, 2, 4, 32784


def definition(unit, low=0.0, high=0.0, steps=()):
    units = ua.EUInformation(DisplayName=ua.LocalizedText(unit))
    return ua.AxisInformation(units, ua.Range(low, high), AxisSteps=list(steps))


async def add_stream(plc, axis):
    stream = await plc.server.nodes.objects.add_object(plc.id("Stream"), "Stream")
    parameters = await stream.add_object(plc.id("ParameterSet"), "ParameterSet")
    for name in (COUNTER, RESULT, CYCLE):
        await parameters.add_variable(plc.id(name), name, 0)
    data = await parameters.add_variable(plc.id(DATA), DATA, [0.0])
    if axis:
        await data.add_property(plc.id("Axis"), "0:XAxisDefinition", axis)
