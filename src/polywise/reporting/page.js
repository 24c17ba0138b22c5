// The page contains the curves and errors of every step. One style rule for each slider hides all but one step.
for (const section of document.querySelectorAll(".slider")) {
  const steps = [...section.querySelectorAll(".readout")].map((readout) => readout.dataset.step);
  const input = section.querySelector("input");
  const showStep = () => {
    const step = steps[input.valueAsNumber];
    section.querySelector("style").textContent = `#${section.id} [data-step]:not([data-step="${step}"]) { display: none; }`;
    input.setAttribute("aria-valuetext", `${input.ariaLabel} ${step}`);
  };
  input.addEventListener("input", showStep);
  showStep();
}

for (const button of document.querySelectorAll(".export button")) {
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A page sent over plain HTTP, or shown in a frame, may not write to the clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
