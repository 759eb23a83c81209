"""Secrets go to a real Secret Service when there is one."""

import json
import subprocess

from harness import KHABOT, MOCK, Hub, eventually


def test_a_secret_is_kept_in_the_keyring_and_not_on_disk(hub: Hub) -> None:
    hub.env |= {"HOME": str(hub.root), "XDG_RUNTIME_DIR": str(hub.root)}
    bus = hub.start(
        ["dbus-daemon", "--session", "--print-address", f"--address=unix:dir={hub.root}"]
    )
    hub.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    keyring = hub.start(
        ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
    )
    keyring.stdin.write("password")
    keyring.stdin.close()
    dbus = "org.freedesktop.DBus"
    names = f"dbus-send --session --print-reply --dest={dbus} / {dbus}.ListNames"
    eventually(
        lambda: b"org.freedesktop.secrets" in subprocess.check_output(names.split(), env=hub.env)
    )

    hub.configure({"m": {"command": MOCK, "args": ["good"], "env": {"A": "${secret:s}"}}})
    subprocess.run([KHABOT, "secret", "set", "s"], input=b"tr0ubador", env=hub.env, check=True)
    assert json.loads(hub.run("secret", "list", "--json"))["secrets"][0]["isInKeyring"]
    hub.run("stop")
    assert json.loads(hub.run("call", "m__env"))["A"] == "tr0ubador"
    assert not any(
        b"tr0ubador" in file.read_bytes() for file in hub.home.rglob("*") if file.is_file()
    )
    hub.run("secret", "remove", "s")
    assert not json.loads(hub.run("secret", "list", "--json"))["secrets"]
