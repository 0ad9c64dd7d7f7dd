"""Writes the gate's reports as text, as JUnit XML and as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from textwrap import indent
from typing import Final
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from flowrig.checks.gate.file_report import Check, FileReport
from flowrig.core.outputs import OutputKind, check_distinct
from flowrig.core.text import counted, fit_for_xml, printable, safe_for_terminal
from flowrig.render.tables import seeds_in_words

JUNIT: Final = OutputKind("JUnit report", r'<\?xml[^>]*>\s*<testsuites name="flowrig"')
MARKDOWN: Final = OutputKind("Markdown summary", "### flowrig: ")

_MARKDOWN_SIGNS: Final = re.compile(r"[\\`*_\[\]|~$@#!:]")


def as_text(report: FileReport) -> str:
    """Return one file's report for a terminal."""
    if report.error is not None:
        return safe_for_terminal(report.error)
    lines = [f"{printable(str(report.file))} ({seeds_in_words(report.seeds)})", *_remarks(report)]
    if report.figures:
        lines += ["", report.figures.text(), ""]
    return safe_for_terminal("\n".join([*lines, *map(_check_text, report.checks)]))


def _remarks(report: FileReport) -> list[str]:
    changed = ["Changed since the baseline:", *(f"  {line}" for line in report.changed)]
    return list(map(printable, [*report.notes, *(changed if report.changed else [])]))


def _check_text(check: Check) -> str:
    if check.is_known_failure:
        return printable(f"xfail {check.judgement.claim}  ({check.judgement.finding})")
    return "\n".join(filter(None, [printable(str(check.judgement)), indent(check.details, " " * 6)]))


def tally(reports: Sequence[FileReport]) -> str:
    """Return the line that counts the checks that passed and failed."""
    checks = [check for report in reports for check in report.checks]
    standings = [check.judgement.standing for check in checks if not check.is_known_failure]
    parts = [f"{standings.count('pass'):,} passed", f"{standings.count('fail'):,} failed"]
    if close := standings.count("too close"):
        parts.append(f"{close:,} too close to call")
    if known := len(checks) - len(standings):
        parts.append(counted(known, "known failure"))
    if bad := sum(report.error is not None for report in reports):
        parts.append(f"{counted(bad, 'file')} could not be tested")
    return ", ".join(parts)


def as_junit(reports: Sequence[FileReport]) -> str:
    """Return a suite for each file and a case for each check. An untestable file is an error."""
    root = Element("testsuites", name="flowrig")
    for report in reports:
        file = report.file.as_posix()
        suite = SubElement(root, "testsuite", name=file, time=f"{report.seconds:.3f}")
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="baseline", value=str(report.baseline or "none"))
        if report.error is not None:
            case = SubElement(suite, "testcase", classname=file, name="can be tested", file=file)
            SubElement(case, "error", message=report.error.partition("\n")[0]).text = report.error
        for check in report.checks:
            judgement, seconds = check.judgement, f"{report.seconds / len(report.checks):.3f}"
            case = SubElement(
                suite, "testcase", classname=file, name=judgement.claim, file=file, time=seconds
            )
            if judgement:
                SubElement(case, "system-out").text = judgement.finding
            elif check.is_known_failure:
                SubElement(case, "skipped", message=judgement.finding, type="known failure")
            else:
                failure = SubElement(case, "failure", message=judgement.finding, type=judgement.standing)
                failure.text = "\n".join([_check_text(check), *_remarks(report)])
        SubElement(suite, "system-out").text = "\n".join(_remarks(report))
    for group in [root, *root]:
        for total, tag in [
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ]:
            group.set(total, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text = fit_for_xml(ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def as_markdown(reports: Sequence[FileReport]) -> str:
    """Return a table of all checks with the failures first, and then each failure's details."""
    rows: list[tuple[str, FileReport, str, str]] = []
    details = []
    for report in reports:
        if report.error is not None:
            rows.append(("**error**", report, "", report.error))
        for check in report.checks:
            judgement = check.judgement
            failed = "known failure" if check.is_known_failure else f"**{judgement.standing}**"
            verdict = "pass" if judgement else failed
            rows.append((verdict, report, judgement.claim, judgement.finding))
            if not (judgement or check.is_known_failure):
                title = escape(f"{report.file.as_posix()}: {judgement.claim}").replace("\n", " ")
                code = indent(_check_text(check), " " * 4)  # unlike a fence, nothing in it can end it
                details.append(f"<details><summary>{title}</summary>\n\n{code}\n\n</details>")
    table = ["| Verdict | Scenario | Check | Found |", "|---|---|---|---|"]
    for verdict, report, claim, found in sorted(rows, key=lambda row: row[0] == "pass"):
        table.append(f"| {verdict} | {' | '.join(map(_inert, [report.file.as_posix(), claim, found]))} |")
    notes = [_inert("\n".join([each.file.as_posix(), *_remarks(each)])) for each in reports if _remarks(each)]
    parts = [f"### flowrig: {tally(reports)}", "\n".join(table), *notes, *details]
    return safe_for_terminal("\n\n".join(parts) + "\n")


@dataclass(frozen=True)
class ReportFiles:
    """The places to which a command was asked to write JUnit XML and Markdown."""

    junit: Path | None
    markdown: Path | None

    def begin(self, paths: Sequence[Path]) -> None:
        """Check both places, and mark them as unfinished, so an earlier run's files cannot pass for new."""
        check_distinct(self.junit, self.markdown)
        JUNIT.check(self.junit, inputs=paths)
        MARKDOWN.check(self.markdown, inputs=paths)
        self.write(list(map(FileReport.unfinished, paths)))

    def write(self, reports: Sequence[FileReport]) -> None:
        """Write the reports to whichever places were given."""
        if self.junit:
            JUNIT.write(self.junit, [as_junit(reports)])
        if self.markdown:
            MARKDOWN.write(self.markdown, [as_markdown(reports)])


def _inert(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", escape(text, quote=False)).replace("\n", "<br>")
