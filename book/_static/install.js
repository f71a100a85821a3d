// Only the browser is sure of the site's address, so it writes that into the install command.
document.addEventListener("DOMContentLoaded", () => {
  for (const box of document.querySelectorAll("div.install")) {
    const wheel = box.querySelector("a[href$='.whl']").href;
    const commands = box.querySelector("pre");
    commands.textContent = commands.textContent.replace(/".*"/, () => `"skewlearn[book] @ ${wheel}"`);
  }
});
