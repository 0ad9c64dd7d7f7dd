"""Files that are recognised only to be refused, with what to supply in their place."""

import re

from flowrig.traffic.source import RecordingFile

_SEARCHED = 20_000
_SERVERS_LOG = "give the access log of the server under test"
# A pattern for the start of the file's bytes, and the message. Tables are refused by their producer.
_UNUSABLE = {
    rb'(?s)\A\{(?:\s*"collection"\s*:\s*\{|.*"run"\s*:\s*\{\s*"(?:stats|executions)"|.*"totalPass"\s*:)': (
        f"is a Newman or Postman report, which does not say when each request was sent; {_SERVERS_LOG}"
    ),
    rb'(?s)\A\{\s*"info"\s*:.*schema\.(?:get)?postman\.com': (
        "is a Postman collection, which holds no traffic; give a HAR file or an access log"
    ),
    rb"(?m)^(?:[^\t\n]*\t){0,3}RUN\t.*\t\d{13}|\A\x00\x00\x00\x00[\x05-\x10]3\.\d\d\.": (
        f"is Gatling's simulation.log, which has no URL or status for a request; {_SERVERS_LOG}"
    ),
    rb"(?s)\A<.*(?:<log\s[^>]*xes[.-]|<extension\s[^>]*xes-standard)": (
        "is an XES event log; export it as CSV with a case, an activity and a time, to use it as arrivals"
    ),
    rb'(?s)\A\[[\s\[]*\{(?=.{0,3000}"traceId"\s*:)(?=.{0,3000}"(?:localEndpoint|binaryAnnotations)"\s*:)': (
        "holds Zipkin's spans, which often leave out the status; export the traces as OTLP or Jaeger JSON"
    ),
    rb'\A\{\s*"resourceMetrics"': "holds OpenTelemetry's metrics, which are totals; export the traces",
    rb'(?s)\A\{\s*"(?:metrics|root_group|options|state)"\s*:\s*\{.*"(?:http_req\w+|root_group)"': (
        "is k6's summary, which has only totals; give what `k6 run --out json=FILE` writes"
    ),
    rb"(?ms)^(?:steps|process):.*^(?:arrivals|targets):|^(?:arrivals|targets):.*^(?:steps|process):": (
        "is a scenario, not a recording; run it with flowrig run, or try it on a recording with --scenario"
    ),
    rb"\Atls \d\.\d \d{4}-\S+ net/": (
        "is a Network Load Balancer's log, which has connections but no requests; give the server's log"
    ),
}


def refuse_if_unusable(source: RecordingFile) -> None:
    """Raise a TrafficError that names the file's kind, if it is one that cannot be used."""
    start = source.first_bytes[:_SEARCHED].removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, message in _UNUSABLE.items():
        if re.search(pattern, start):
            raise source.error(message)
