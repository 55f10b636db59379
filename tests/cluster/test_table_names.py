def test_workers_read_a_table_that_is_named_like_a_file(spread, trades):
    spread.write("px.csv", trades, time="time", by="sym", partition="day")
    query = 'SELECT sym, count(*) FILTER (sym IS NOT NULL) AS n FROM "px.csv" GROUP BY sym'
    assert "local:" not in spread.explain(query)
    assert spread.sql(query)["n"].sum() == trades["sym"].count()
