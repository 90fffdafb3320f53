"""A person at the hub's page."""
from urllib.parse import urlencode

from hub import until
from screen import Screen
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

# The page hears of a new URL a moment after a click, so each action waits for one more turn of its loop.
SETTLED = """const done = arguments[0];
setTimeout(() => requestAnimationFrame(() => done(Boolean(document.querySelector('main[aria-busy=false]')) &&
    !document.querySelector('[aria-busy=true]'))))"""


class Visitor(Screen):
    def __init__(self, browser, hub):
        super().__init__(browser)
        self.hub = hub

    def settle(self):
        until(lambda: self.browser.execute_async_script(SETTLED), 60)
        return self

    def visit(self, url):
        """As a link from elsewhere would, with nothing left of the page before."""
        self.browser.get("about:blank")
        self.browser.get(url)
        return self.settle()

    def open(self, view, **params):
        self.browser.get(f"{self.hub.url}/#/{view}?{urlencode(params)}")
        return self.settle()

    def sign_in(self, token, view="deploys", **params):
        return self.open(view, **params).submit(token=token)

    def text(self, selector="main"):
        return self.find(selector).text

    def wait_for(self, text, selector="main", seconds=60):
        until(lambda: any(text in found for found in self.texts(selector)), seconds, 0.05)
        return self.settle()

    def click(self, text, within="body"):
        """A button or a link."""
        path = f".//*[self::a or self::button][normalize-space()='{text}']"
        self.find(within).find_element(By.XPATH, path).click()
        return self.settle()

    def confirm(self, text, row):
        """Presses a button that asks first, in the row that has a cell with that text."""
        self.browser.find_element(By.XPATH, f"//tr[td[.='{row}']]//button[.='{text}']").click()
        self.browser.switch_to.alert.accept()
        return self.settle()

    def choose(self, name, text):
        Select(self.find(f"select[name={name}]")).select_by_visible_text(text)
        return self.settle()

    def submit(self, **fields):
        """The others are looked for in the form that has the first."""
        form = self.find(f"form:has([name={next(iter(fields))}])")
        for name, value in fields.items():
            box = form.find_element(By.NAME, name)
            box.clear()
            box.send_keys(value)
        box.send_keys(Keys.ENTER)
        return self.settle()

    def copied(self, button):
        self.browser.execute_cdp_cmd("Browser.grantPermissions", {
            "origin": self.hub.url, "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]})
        self.click(button).wait_for("Copied", "button")
        return self.browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
