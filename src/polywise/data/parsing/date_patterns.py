"""Regular expressions for dates, times of day and durations, valid in both Python and Polars."""

MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]

_ZONES_BY_UTC_OFFSET = {
    -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt", -4: "ast edt",
    -3.5: "nst", -3: "adt brt art", -2.5: "ndt", 0: "z utc gmt wet", 1: "cet mez bst west wat",
    2: "cest mesz eet sast cat", 3: "eest msk eat", 5: "pkt", 5.5: "ist", 7: "ict wib", 8: "awst hkt sgt pht",
    9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
}  # fmt: skip
ZONE_OFFSET_MINUTES = {zone: int(60 * hours) for hours, zones in _ZONES_BY_UTC_OFFSET.items() for zone in zones.split()}
AMBIGUOUS_ZONES = {"cst": "US Central", "ist": "India", "bst": "British Summer", "ast": "Atlantic"}

_ONE_TO_31 = r"(?:3[01]|[12][0-9]|0?[1-9])"
_DAY = rf"(?P<day>{_ONE_TO_31})"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTH_NAMES)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_MODERN_YEAR = r"(?P<year>(?:1[6-9]|2[01])[0-9]{2})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FRACTION = r"(?:[.,](?P<fraction>[0-9]+))?"
_ZONE = (
    rf" ?(?P<zone>{'|'.join(ZONE_OFFSET_MINUTES)})?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hours>[01]?[0-9]):?(?P<offset_minutes>[0-5][0-9])?)?"
    r"(?: ?\[[a-z_/]+\]| \([a-z ]+\))?"  # a zone name that repeats the offset
)
_CLOCK = (
    rf"(?P<hour>2[0-3]|[01]?[0-9]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]){_FRACTION})?"
    rf" ?(?P<meridiem>[ap]m)? ?{_ZONE}"
)
_COMPACT_CLOCK = rf"(?P<hour>2[0-3]|[01][0-9]):?(?P<minute>[0-5][0-9])(?::?(?P<second>[0-5][0-9]){_FRACTION})?{_ZONE}"


def _allow_clock(calendar_pattern: str) -> str:
    return rf"(?i)^{calendar_pattern}(?:(?:t|,? +){_CLOCK})?$"


# The groups `day` and `month` are swapped if the month comes first.
DAY_MONTH_PATTERN = _allow_clock(rf"{_DAY}(?P<separator>[-/.])(?P<month>{_ONE_TO_31})[-/.]{_YEAR}")
MONTH_SHORT_YEAR_PATTERN = rf"(?i)^{_MONTH_NAME}(?:[-/ ]| ?')(?P<year>[0-9]{{2}})$"
DATE_PATTERNS = [
    _allow_clock(rf"(?P<year>[0-9]{{4}})[-/.](?P<month>1[0-2]|0?[1-9])[-/.]{_DAY}"),
    DAY_MONTH_PATTERN,
    _allow_clock(rf"{_WEEKDAY}{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}"),
    _allow_clock(rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY}(?:st|nd|rd|th)?,?[-/ ]{_YEAR}"),
    rf"(?i)^{_MODERN_YEAR}(?P<month>1[0-2]|0[1-9])(?P<day>3[01]|[0-2][0-9])[t_ -]{_COMPACT_CLOCK}$",
    rf"(?i)^{_WEEKDAY}{_MONTH_NAME} +{_DAY} {_CLOCK} (?P<year>[0-9]{{4}})$",
    r"^(?P<year>[12][0-9]{3})[-/](?P<month>1[0-2]|0[1-9])$",
    r"^(?P<month>1[0-2]|0?[1-9])/(?P<year>(?:19|20)[0-9]{2})$",
    rf"(?i)^{_MODERN_YEAR}[- ]?m(?P<month>1[0-2]|0?[1-9])$",
    rf"(?i)^{_MONTH_NAME},?[-/ ]?(?P<year>[0-9]{{4}})$",
    rf"(?i)^{_MODERN_YEAR}[-/ ]?{_MONTH_NAME}$",
    MONTH_SHORT_YEAR_PATTERN,
    rf"(?i)^{_MODERN_YEAR}[-/:. ]?q(?P<quarter>[1-4])$",
    rf"(?i)^q(?P<quarter>[1-4])[-/, ]*{_MODERN_YEAR}$",
    r"(?i)^q(?P<quarter>[1-4]) ?'(?P<year>[0-9]{2})$",
    rf"(?i)^(?P<quarter>[1-4])q[- ]?{_YEAR}$",
    rf"(?i)^{_MODERN_YEAR}[- ]?w(?P<week>5[0-3]|[1-4][0-9]|0[1-9])$",
]
TIME_OF_DAY_PATTERN = rf"(?i)^{_CLOCK}$"

# 36:00:00, -0:05, and "1 days 02:00:00" as pandas and Python print it.
DURATION_PATTERN = (
    r"^(?:(?P<days>-?[0-9]{1,5}) days?,? )?(?P<sign>[-+]?)(?P<hour>[0-9]{1,6}):(?P<minute>[0-5][0-9])"
    rf"(?::(?P<second>[0-5][0-9]){_FRACTION})?$"
)
# Without seconds, a cell such as 60:40 is more often a ratio. It is a duration only beside other clock values.
_DURATION_WITH_SECONDS_PATTERN = DURATION_PATTERN.removesuffix("?$") + "$"

# A fraction shows that 1:23.45 is minutes and seconds. Other cells of its column may omit it, or have hours.
LAP_TIME_PATTERN = r"^[0-9]{1,4}:[0-5][0-9][.,][0-9]+$"
MINUTES_SECONDS_PATTERN = rf"^(?:(?P<hour>[0-9]{{1,6}}):)?(?P<minute>[0-9]{{1,4}}):(?P<second>[0-5][0-9]){_FRACTION}$"

TEMPORAL_PATTERNS = [*DATE_PATTERNS, TIME_OF_DAY_PATTERN, _DURATION_WITH_SECONDS_PATTERN, LAP_TIME_PATTERN]
DATE_HINT_PATTERN = (
    r"(?i)[-+]?\d+(?:[-/:]\d| day)|\d+\.\d+\.|\d{8}[t_ ]\d|\d+[-/:. ]?[qmw][- ]?\d|q[1-4]"
    rf"|.{{0,16}}(?:{'|'.join(MONTH_NAMES)})"
)
