"""Chromium and Firefox without a window, driven through WebDriver."""

import os
import shutil
import time

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

# This blocks each request of a page, and records it like an error or a dialog.
_GUARD = """<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'unsafe-inline' data: blob:">
<script>
window.problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("unhandledrejection", (event) => problems.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
alert = (message) => problems.push(`alert: ${message}`);
</script>"""


def find_program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"install {names[0]} and put it on PATH"
    return path


def start_browser(name, download_directory):
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = find_program("firefox-esr", "firefox")
        options.set_preference("browser.download.folderList", 2)  # Use the next preference.
        options.set_preference("browser.download.dir", str(download_directory))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        options.set_preference("pdfjs.disabled", True)
        service = webdriver.FirefoxService(find_program("geckodriver"))
        # geckodriver refuses this request, and Selenium then leaves the response open.
        service.send_remote_shutdown_command = lambda: None
    else:
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium", "chromium-browser")
        preferences = {"download.default_directory": str(download_directory)}
        options.add_experimental_option("prefs", preferences)
        options.add_argument("--disable-component-update")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        service = webdriver.ChromeService(find_program("chromedriver"))
    options.add_argument("--headless")
    options.enable_bidi = True  # For viewports that are narrower than a window can be.
    return (webdriver.Firefox if name == "firefox" else webdriver.Chrome)(options, service)


def wait_until(get_value, timeout=30):
    """The first result of `get_value` that is true."""
    deadline = time.monotonic() + timeout
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.05)
    return value


class Page:
    """A guarded copy of an HTML file in a browser. Elements are named by CSS selectors."""

    def __init__(self, driver, path, directory, size):
        self.driver, self.path = driver, directory / "page.html"
        html = path.read_text(encoding="utf-8").replace("<head>", f"<head>{_GUARD}", 1)
        self.path.write_text(html, encoding="utf-8")
        self.resize_viewport(*size)
        driver.get(self.path.as_uri())

    def resize_viewport(self, width, height):
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport={"width": width, "height": height}
        )

    def find_element(self, selector, index=0):
        return wait_until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector))[index]

    def evaluate_expression(self, selector, expression):
        """The JavaScript `expression` for each matching `element`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(element => {expression})"
        return self.driver.execute_script(script, selector)

    def count_elements(self, selector):
        return len(self.evaluate_expression(selector, "0"))

    def read_texts(self, selector):
        """With single spaces for all white space."""
        return [
            " ".join(text.split())
            for text in self.evaluate_expression(selector, "element.innerText")
        ]

    def read_text(self, selector):
        return " ".join(self.read_texts(selector))

    def click_element(self, selector, index=0):
        element = self.find_element(selector, index)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def select_option(self, name, value):
        Select(self.find_element(f"select[name='{name}']")).select_by_value(value)

    def press_key(self, key):
        webdriver.ActionChains(self.driver).send_keys(key).perform()

    def is_uncovered(self, selector):
        """Whether every match is in the viewport, and on top at its centre."""
        expression = """(box => element.contains(document.elementFromPoint(
            box.x + box.width / 2, box.y + box.height / 2)))(element.getBoundingClientRect())"""
        return set(self.evaluate_expression(selector, expression)) == {True}

    def apply_print_styles(self):
        self.driver.execute_script(
            """for (const { media } of document.styleSheets[0].cssRules) {
                if (media) media.mediaText = media.mediaText === "print" ? "all" : "not all";
            }"""
        )

    def list_problems(self):
        return self.driver.execute_script("return window.problems")
