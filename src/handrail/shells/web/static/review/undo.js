import { tr } from "../lib/language.js";
import { Button, html, useChat } from "../lib/ui.js";

/** What can be done with this turn now: undo the latest, redo the next, or complete either by force. */
export function UndoButtons({ turn }) {
  const { turns, state, act } = useChat();
  const isNext = turn === turns.findLast((each) => each.undone) || turn === turns.find((each) => !each.undone);
  const [done, next] = turn.undone ? ["undo", "redo"] : ["redo", "undo"];

  function button(label, direction, force) {
    const move = () => act("undo", { turn: turn.id, direction, force });
    const kind = force ? "small danger" : "small";
    return html`<${Button} key=${label} class=${kind} disabled=${state.busy} onClick=${move}>${label}<//>`;
  }

  return [
    turn.is_partial && button(tr("Overwrite them too"), done, true),
    isNext && button(turn.undone ? tr("Redo") : tr("Undo"), next, false),
  ];
}
