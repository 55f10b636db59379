"""Dates in other languages, put into forms that Polars can parse."""

import polars as pl

from .cells import CELL, evaluate

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = {
    "Jan": "january januar jän jänner janv janvier ene enero gen gennaio janeiro januari",
    "Feb": "february februar fév févr février febrero febbraio fev fevereiro februari",
    "Mar": "march mär märz mrz mars marzo março mrt maart",
    "Apr": "april avr avril abr abril aprile",
    "May": "mai mayo mag maggio maio mei",
    "Jun": "june juni juin junio giu giugno junho",
    "Jul": "july juli juil juill juillet julio lug luglio julho",
    "Aug": "august août ago agosto augustus",
    "Sep": "sept september septembre septiembre set settembre setembro",
    "Oct": "october okt oktober octobre octubre ott ottobre out outubro",
    "Nov": "november novembre noviembre novembro",
    "Dec": "december dez dezember déc décembre dic diciembre dicembre dezembro",
}
_ENGLISH = {word: month for month, words in _MONTHS.items() for word in words.split()}
_FORMS = {
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": "$1-$2-$3",
    r"^(\d{4})\. (\d\d?)\. (\d\d?)\.?": "$1-$2-$3",  # Korean, Hungarian
    r"^(\d\d?)\. (\d\d?)\. (\d{4})": "$1.$2.$3",  # Czech
    r"^(\d\d?) de (\S+) de (\d{4})": "$1 $2 $3",
    r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +": "",
    r"^0D(\d\d:)": "$1",  # a kdb+ timespan
    r"(?i)(?:gmt|utc)([-+]\d\d:?\d\d)$": "$1",
}


def respell(cells: pl.Series) -> pl.Series:
    """Only the forms that the first values show are looked for, since each costs a pass."""
    head, text = cells.drop_nulls().head(1000), CELL
    for pattern, form in _FORMS.items():
        if head.str.contains(pattern).any():
            text = text.str.replace(pattern, form)
    word = r"\p{L}{3,}"
    if head.str.contains(r"^\W*(\d+\W*)?\p{L}{3}").any():
        month = text.str.extract(word, 0).str.to_lowercase().replace_strict(_ENGLISH, default=None)
        before, after = text.str.extract(rf"^(.*?){word}"), text.str.extract(rf"{word}(.*)$")
        text = pl.coalesce(before + month + after, text)
    return cells if text is CELL else evaluate(cells, text)
