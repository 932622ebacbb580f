"""What a person does and reads in a tab of the console."""


def sign_in(tab, token, at):
    tab.goto(at)
    tab.get_by_label("Token").fill(token)
    press(tab, "Sign in")


def press(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("button", name=name, exact=True).click()


def notice(tab):
    return tab.locator("main > [role=status]")
