"""Records of Zeek's logs, with their times in seconds after START."""

from tests.records.samples import START, ZEEK, zeek_log

CLIENT, SERVER = ZEEK["id.orig_h"], ZEEK["id.resp_h"]
RESOLVER, PROXY = "10.0.0.10", "10.0.0.3"


def _ends(at, uid, server, port, client):
    source = {"id.orig_h": client, "id.orig_p": 20_000 + int(at) % 40_000}
    return {"ts": START + at, "uid": uid, **source, "id.resp_h": server, "id.resp_p": port}


def conn(at, uid="C1", server=SERVER, port=443, client=CLIENT, **other):
    udp = {"proto": "udp", "service": "dns", "history": "Dd"} if port == 53 else {}
    marks = {"local_orig": None, "local_resp": None}
    return ZEEK | _ends(at, uid, server, port, client) | udp | marks | other


def dns(at, query, *answers, uid="D1", server=RESOLVER, port=53, client=CLIENT):
    asked = {"proto": "udp", "query": query, "answers": ",".join(answers) or None}
    return _ends(at, uid, server, port, client) | asked


def ssl(at, name, uid="C1", server=SERVER, port=443, client=CLIENT):
    return _ends(at, uid, server, port, client) | {"version": "TLSv13", "server_name": name}


def http(at, host, uri="/", method="GET", uid="C1", server=SERVER, port=80, client=CLIENT):
    asked = {"trans_depth": 1, "method": method, "host": host, "uri": uri}
    return _ends(at, uid, server, port, client) | asked


def connect(at, host, uid="C1", server=PROXY, port=3128, client=CLIENT):
    return http(at, host, f"{host}:443", "CONNECT", uid, server, port, client)


def dhcp(at, name, address=CLIENT, mac="00:00:5e:00:53:01"):
    return {"ts": START + at, "uids": "C9", "mac": mac, "host_name": name, "assigned_addr": address}


def write_logs(folder, records):
    """One log of each type, in order of time."""
    logs = {"conn": "conn_state", "dns": "query", "ssl": "version", "http": "uri", "dhcp": "mac"}
    folder.mkdir(exist_ok=True)
    for log, mark in logs.items():
        if own := sorted((r for r in records if mark in r), key=lambda record: record["ts"]):
            (folder / f"{log}.log").write_text(zeek_log(*own))
    return folder
