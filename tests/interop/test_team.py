"""One hub for a team, behind nginx with TLS, set up as the manual says."""

import json
import re
import subprocess

import pytest

from harness import CLIENTS, HERE, Hub, Json, eventually, free_port, is_listening, leave, report


@pytest.fixture
def door(hub: Hub) -> Json:
    hub.configure(
        {"everything": {"command": "mcp-server-everything"}}, daemon={"allowedHosts": ["localhost"]}
    )
    upstream = hub.serve().split("/")[2]
    certificate, key, port = hub.root / "hub.crt", hub.root / "hub.key", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    request += " -addext subjectAltName=DNS:localhost"
    request += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(
        [*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )

    site = re.search(
        r"```nginx\n(.*?)```", (HERE.parents[1] / "docs/team.md").read_text(), re.DOTALL
    )[1]
    for written, here in [
        ("443", f"127.0.0.1:{port}"),
        ("/etc/khabot", str(hub.root)),
        ("127.0.0.1:7411", upstream),
    ]:
        site = site.replace(written, here, 2)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = "".join(f"{kind}_temp_path {hub.root}/{kind};" for kind in kinds)
    process = f"daemon off; master_process off; pid {hub.root}/nginx.pid; events {{}}"
    (hub.root / "nginx.conf").write_text(f"{process} http {{ access_log off; {temporary} {site} }}")
    hub.start(["nginx", "-e", "stderr", "-c", str(hub.root / "nginx.conf")])
    eventually(lambda: is_listening(port))

    headers = {"Authorization": f"Bearer {hub.run('token', 'create', 'teammate').strip()}"}
    return {
        "url": f"https://localhost:{port}/mcp",
        "headers": headers,
        "certificate": str(certificate),
    }


@pytest.mark.parametrize(("client", "era"), CLIENTS)
def test_each_client_is_served_with_its_streams(
    hub: Hub, door: Json, client: str, era: str
) -> None:
    calls = [("everything__trigger-long-running-operation", {"duration": 0.3, "steps": 3})]
    if client == "python":
        # The answer can come only if the question was not held back in a buffer.
        calls.append(("everything__trigger-elicitation-request", {}))
    process = hub.attach(client, era, door, calls)
    seen = report(process)
    assert "everything__echo" in seen["tools"]
    assert seen["progress"] >= 2
    assert ("typed by the user" if client == "python" else "completed") in json.dumps(
        seen["results"]
    )
    leave(process)


def test_another_hub_reaches_it_over_tls(hub: Hub, door: Json) -> None:
    (hub.root / "laptop").mkdir()
    with Hub(hub.root / "laptop") as laptop:
        laptop.configure({"team": {"url": door["url"], "headers": door["headers"]}})
        with pytest.raises(subprocess.CalledProcessError):
            laptop.run("restart", "team")
        laptop.run("stop")
        laptop.env["SSL_CERT_FILE"] = door["certificate"]
        assert "42" in laptop.run("call", "team__everything__get-sum", "a=2", "b=40")
