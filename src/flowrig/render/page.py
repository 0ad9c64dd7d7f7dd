"""The frame of every report: one HTML page with its pictures embedded, and no script or outside link."""

from collections.abc import Iterable
from typing import Final

from markupsafe import Markup

from flowrig.core.outputs import OutputKind
from flowrig.render import markup
from flowrig.version import __version__

Section = tuple[str, object]
"""A heading and what stands under it."""

_SIGNATURE: Final = Markup('<meta name="generator" content="flowrig">')
REPORT: Final = OutputKind("report", rf"(?s)<!doctype html>.{{0,2000}}{_SIGNATURE}")

_PAGE: Final = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{signature}
<title>{title} ({provenance})</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }}
h1 {{ margin: 0; font-size: 1.7em; line-height: 1.25 }}
h1 + p {{ margin: 0 0 .8em; color: #666 }}
header > div {{ font-size: 1.1em }}
h2 {{ margin-top: 1.8em; font-size: 1.2em; border-bottom: 1px solid #ccc }}
section {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #eee }}
pre {{ font-size: 12.5px; overflow-wrap: anywhere }}
summary {{ cursor: pointer }}
footer {{ margin-top: 3em; color: #666; font-size: 13px }}
@media (max-width: 600px) {{
  body {{ margin: 1em auto; padding: 0 8px }}
  table, pre {{ font-size: 12px }}
  details pre span {{ white-space: normal }}
  /* A table with no room for its columns becomes a paragraph for each row, with each cell labelled. */
  .wide thead, .wide td:empty {{ display: none }}
  .wide, .wide tbody, .wide tr {{ display: block }}
  .wide tr {{ padding: 3px 0; border-bottom: 1px solid #ddd }}
  .wide td {{ display: inline-block; border: 0; padding: 0 10px 0 0 !important; min-width: 0 !important;
             text-align: left !important }}
  .wide td::before {{ content: attr(data-label) " "; color: #666; font-weight: normal }}
  .wide td:first-child:not(:empty) {{ display: block; font-weight: bold }}
  .wide td:first-child::before {{ content: none }}
}}
@media print {{
  body {{ margin: 0; font-size: 13px }}
  table {{ font-size: 12px }}
  pre {{ font-size: 10.5px }}
  section, .diagram {{ overflow: visible !important }}
  .diagram > div {{ min-width: 0 !important }}
  .diagram img {{ max-height: 95vh; object-fit: contain }}
  details::details-content {{ content-visibility: visible }}
  h2, summary, p:has(> b), thead {{ break-after: avoid }}
  tr, img {{ break-inside: avoid }}
}}
</style>
</head>
<body>
<header><h1>{title}</h1><p>{provenance}</p><div>{lead}</div></header>
{sections}
<footer>Made with flowrig {version}. A token is one piece of work, such as an order, on its way through the
steps. It is lost if it errored, because a call failed for good, or expired, as after a deadline.</footer>
</body>
</html>
""")


def page(title: str, provenance: str, lead: object, sections: Iterable[Section]) -> str:
    """Return a whole page, with each section that has any content.

    `provenance` says what on it is recorded, simulated or live, and `lead` gives the answer.
    """
    body = (Markup("<h2>{}</h2>\n<section>{}</section>\n").format(*each) for each in sections if each[1])
    return str(
        _PAGE.format(
            signature=_SIGNATURE,
            title=title,
            provenance=provenance,
            lead=lead,
            sections=markup.joined(body),
            version=__version__,
        )
    )
