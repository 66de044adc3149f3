"use strict";

// Every metric is already formatted, and is only ever assigned as text, never as HTML.
function connectSlider(sweep) {
  const states = JSON.parse(sweep.dataset.states);
  const slider = sweep.querySelector("input");
  const resetButton = sweep.querySelector("button");
  const cursor = sweep.querySelector(".cursor");

  function renderState() {
    const { x, y, metrics } = states[slider.value];
    for (const element of sweep.querySelectorAll("[data-metric]")) {
      element.textContent = metrics[element.dataset.metric];
    }
    cursor.setAttribute("cx", x);
    cursor.setAttribute("cy", y);
    slider.setAttribute("aria-valuetext", metrics.threshold);
    resetButton.disabled = slider.value === slider.defaultValue;
  }

  slider.addEventListener("input", renderState);
  resetButton.addEventListener("click", () => {
    slider.value = slider.defaultValue;
    renderState();
  });
  renderState();
}

function connectEmbeddingPlot(plot) {
  const buttons = plot.querySelectorAll("button");
  const dots = plot.querySelectorAll("circle");

  // A label of null clears the highlight.
  function highlightClass(label) {
    for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.label === label);
    for (const dot of dots) dot.classList.toggle("dimmed", label !== null && dot.dataset.label !== label);
  }

  for (const button of buttons) {
    button.addEventListener("click", () => {
      highlightClass(button.getAttribute("aria-pressed") === "true" ? null : button.dataset.label);
    });
  }
  for (const dot of dots) {
    dot.addEventListener("click", () => {
      plot.querySelector("[role=status]").textContent = dot.textContent;
    });
  }
}

function pauseOtherPlayers(event) {
  for (const audio of document.querySelectorAll("audio")) {
    if (audio !== event.target) audio.pause();
  }
}

document.querySelectorAll(".sweep").forEach(connectSlider);
document.querySelectorAll(".embedding").forEach(connectEmbeddingPlot);
document.addEventListener("play", pauseOtherPlayers, true);
