from tests.alerts import scenes


def test_the_demo_says_that_it_is_simulated_and_alerts_on_its_attacks(rarepath, tmp_path):
    done = rarepath("demo", "--report", tmp_path / "demo.html")
    alerts = scenes.parsed(done.stdout)
    assert "simulated" in done.stderr
    assert "6 of 6 attacks" in done.stderr
    assert {a["rule"]["name"] for a in alerts} >= {"scan", "burst", "beacon", "upload", "order"}
    page = (tmp_path / "demo.html").read_text()
    assert "simulated" in page
    for alert in alerts:
        scenes.VALIDATOR.validate(alert)
        assert alert["rarepath"]["alert_id"] in page
