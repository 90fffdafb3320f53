"""What a person sees and does in a browser."""
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

ROW_HEIGHT = 20


class Screen:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)", selector)

    def functions(self):
        return self.texts(".functions td:first-child")

    def detail(self):
        return self.texts(".detail > *")

    def mouse_at(self, across, row):
        """`across` goes from 0 to 1."""
        canvas = self.find("canvas")
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'nearest'})", canvas)
        x, y = (across - 0.5) * canvas.size["width"], (row + 0.5) * ROW_HEIGHT - canvas.size["height"] / 2
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(canvas, x, y)

    def name_at(self, across, row):
        self.mouse_at(across, row).perform()
        return self.detail()[0]

    def colour_at(self, across, row):
        return self.browser.execute_script(
            "const canvas = document.querySelector('canvas'), [across, y] = arguments;"
            "return [...canvas.getContext('2d').getImageData(across * canvas.width, y, 1, 1).data]",
            across, (row + 0.5) * ROW_HEIGHT)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def emulate(self, width, scheme, height=700):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                     {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
