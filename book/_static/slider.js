// Turns the images of each cell tagged "slider" into one figure with a range input.
document.addEventListener("DOMContentLoaded", () => {
  for (const [number, output] of document.querySelectorAll(".tag_slider .cell_output").entries()) {
    const frames = [...output.querySelectorAll("img")];
    const labels = output.querySelectorAll(".frame-label");
    const input = Object.assign(document.createElement("input"), {
      type: "range", min: 0, max: frames.length - 1, value: frames.length >> 1,
      autocomplete: "off", // Or Back would restore the thumb, and not the figure.
    });
    // A label's first word is what varies, as in "p = 0.1" and "100 rows".
    const [setting] = labels[0].textContent.match(/\p{L}+/u);
    const caption = output.closest(".cell").nextElementSibling;
    caption.id = `slider-caption-${number}`;
    input.setAttribute("aria-label", `Set ${setting} in the figure`);
    input.setAttribute("aria-describedby", caption.id);
    const text = document.createElement("span");
    const control = Object.assign(document.createElement("label"), { className: "slider" });
    const show = () => {
      frames.forEach((frame, i) => { frame.hidden = i !== input.valueAsNumber; });
      text.textContent = labels[input.valueAsNumber].textContent;
      input.setAttribute("aria-valuetext", text.textContent);
    };
    input.addEventListener("input", show);
    control.append(input, text);
    output.append(control);
    show();
  }
});
