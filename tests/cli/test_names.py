import json

from pipeline.detector.model_file import save_checkpoint
from tests import named_office as m57
from tests.records.name_logs import conn, dhcp, dns, write_logs
from tests.records.samples import START


def test_names_survive_from_one_daily_run_to_the_next(rarepath, office_model, tmp_path):
    save_checkpoint(office_model, model := tmp_path / "office.model")
    name, day = f"api.{m57.BEACON_DOMAIN}", 86_400
    first = [dhcp(0, "pc", m57.BEACON_HOST), dns(0, name, *m57.ADDRESSES, client=m57.BEACON_HOST)]
    second = [r for r in m57.beacon(START + day, resolved=False) if "conn_state" in r]
    logs = tmp_path / "logs"
    logs.mkdir()
    for folder, records in (("monday", [*first, conn(9)]), ("tuesday", second)):
        write_logs(logs / folder, records)
        done = rarepath("detect", logs / folder, "--model", model, "--save", model)
    alert = json.loads(done.stdout.splitlines()[-1])
    assert (alert["host"]["name"], alert["destination"]["domain"]) == ("pc", m57.BEACON_DOMAIN)
    shown = json.loads(rarepath("host", m57.BEACON_HOST, "--model", model, "--json").stdout)
    assert shown["name"] == "pc"
