// Help for small screens: wide things say that they scroll, and a tap enlarges a figure.
{
  const SCROLLERS = "div.math, span.math.long, pre, .text_html, .pst-scrollable-table-container";
  const SMALLEST_FORMULA = 0.65; // As a share of its size, which is then about that of the code.

  // An inline formula cannot break, so one that is wider than its line gets a line of its own.
  function setLongFormulasApart(main) {
    const formulas = [...main.querySelectorAll("span.math")];
    formulas.forEach((formula) => formula.classList.remove("long"));
    const isLong = (formula) => {
      const line = formula.closest("p, li, td, dt, dd, div");
      return formula.getBoundingClientRect().right > line.getBoundingClientRect().right + 1;
    };
    formulas.filter(isLong).forEach((formula) => formula.classList.add("long"));
  }

  // A displayed formula that nearly fits is easier to read small than to scroll.
  function shrinkFormulas(main) {
    const formulas = [...main.querySelectorAll("div.math mjx-math")];
    formulas.forEach((formula) => { formula.style.fontSize = ""; });
    // Less a little, since the glyphs' widths are rounded.
    const shares = formulas.map((formula) => 0.98 * formula.closest("div").clientWidth / formula.offsetWidth);
    formulas.forEach((formula, i) => {
      if (SMALLEST_FORMULA <= shares[i] && shares[i] < 1) formula.style.fontSize = `${100 * shares[i]}%`;
    });
  }

  function markScrollers(boxes) {
    boxes.forEach((box) => box.classList.remove("scrolls")); // The cue would change the measure.
    // A line that only runs into the padding can still be read.
    const slack = (box) => 1 + parseFloat(getComputedStyle(box).paddingRight);
    const scrolls = boxes.map((box) => box.scrollWidth > box.clientWidth + slack(box));
    boxes.forEach((box, i) => {
      box.classList.toggle("scrolls", scrolls[i]);
      if (scrolls[i]) box.tabIndex = 0; // So that the arrow keys can scroll it.
    });
  }

  function enlarge(image) {
    const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
    const close = Object.assign(document.createElement("button"), { textContent: "Close" });
    dialog.append(close, Object.assign(new Image(), { src: image.src, alt: image.alt }));
    dialog.addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => dialog.remove());
    document.body.append(dialog);
    dialog.showModal();
    markScrollers([dialog]);
  }

  // These move the page about, so a link's target may have left the screen by the time they end.
  function returnToTarget() {
    const isArrival = performance.getEntriesByType("navigation")[0]?.type === "navigate";
    if (isArrival && !hasMoved) document.querySelector(":target")?.scrollIntoView({ behavior: "instant" });
  }
  let hasMoved = false;
  for (const event of ["wheel", "touchmove", "keydown", "pointerdown"]) {
    addEventListener(event, () => { hasMoved = true; }, { once: true, passive: true });
  }

  document.addEventListener("DOMContentLoaded", () => {
    const main = document.querySelector("main");
    for (const image of main.querySelectorAll(".cell_output img")) {
      const button = Object.assign(document.createElement("button"), { className: "enlarge", textContent: "Enlarge" });
      image.after(button);
      for (const target of [image, button]) target.addEventListener("click", () => enlarge(image));
    }
    // The theme leaves a phone's list of sections over the section that was chosen.
    document.addEventListener("click", (event) => event.target.closest("dialog a[href^='#']")?.closest("dialog").close());

    const fit = () => {
      setLongFormulasApart(main);
      shrinkFormulas(main);
      markScrollers([...main.querySelectorAll(SCROLLERS)]);
    };
    // It changes size when the window does, and when something folded is opened.
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(main);
    // For tests, and for any script that must wait until the page stands still.
    window.pageIsSettled = new Promise((resolve) => addEventListener("load", resolve))
      .then(() => window.MathJax?.startup?.promise)
      .then(() => document.fonts.ready)
      .then(() => { fit(); returnToTarget(); });
  });
}
