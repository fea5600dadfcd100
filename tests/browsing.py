"""Prefect's UI in Chromium, reached through a forwarded port as `ssh -L` makes one."""

import select
import shutil
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest
from serving import PATIENCE_S


@contextmanager
def tunnel(port):
    """Another address on loopback that leads to the port."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                other = {self.request: server, server: self.request}
                while True:
                    ready = select.select(list(other), [], [])[0][0]
                    if not (data := ready.recv(2**16)):
                        return
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_address[1]}"
        listener.shutdown()


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Visitor:
    """Someone at the UI. What the pages ask of any other address is refused, and noted."""

    def __init__(self, browser, address, api, pictures):
        self.address, self.api, self.pictures, self.elsewhere = address, api, pictures, []
        self.context = browser.new_context(viewport={"width": 1280, "height": 900})
        self.context.set_default_timeout(PATIENCE_S * 250)
        self.context.route(
            lambda url: not url.startswith(address),
            lambda route: self.elsewhere.append(route.request.url) or route.abort(),
        )
        self.page = self.context.new_page()

    def log_in(self, password, page):
        page.locator("input").first.fill(password)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")

    def open_deployment(self, name):
        deployment = self.api.deployment(name)["id"]
        self.page.goto(f"{self.address}/v2/deployments/deployment/{deployment}")

    def open_form(self, name):
        self.open_deployment(name)
        self.page.get_by_role("button", name="Run", exact=True).click()
        self.page.get_by_role("menuitem", name="Custom run").click()
        self.page.get_by_text("(Optional)").first.wait_for()

    def open_run(self, run):
        self.page.goto(f"{self.address}/v2/runs/flow-run/{run}")

    def field(self, name):
        return self.page.get_by_label(f"{name} (Optional)", exact=True)

    def submit(self):
        """Start the form's run, and return its id."""
        with self.page.expect_response("**/create_flow_run") as created:
            self.page.get_by_role("button", name="Submit").click()
        assert created.value.ok, created.value.text()
        return created.value.json()["id"]

    def take_picture(self, name):
        """For whoever wants to look: pytest keeps its last temporary folders."""
        self.page.screenshot(path=self.pictures / f"{name}.png", full_page=True)
