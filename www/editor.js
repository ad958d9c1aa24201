// CodeMirror, set up for MLIR. Loaded when the source is first shown.
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { StreamLanguage, bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorView, highlightActiveLine, highlightActiveLineGutter, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

/**
 * @typedef {{severity: "error" | "warning", message: string, line?: number, column?: number}} Diagnostic
 * @typedef {{showLine(line: number): void, showDiagnostics(list: Diagnostic[]): void, destroy(): void}} Editor
 */

/** @type {[RegExp, string | null][]} */
const TOKENS = [
  [/^\/\/.*/, "comment"],
  [/^"[\w.]+"(?=\()/, "keyword"],
  [/^"(?:[^"\\]+|\\.)*"?/, "string"],
  [/^%[\w$.#-]+/, "variableName"],
  [/^[@^#][\w$.-]+/, "labelName"],
  [/^(?:![\w.]+|(?:tensor|memref|vector|tuple|complex|none|index|[su]?i\d+|b?f\d+)\b)/, "typeName"],
  [/^(?:[\d?*]\d*x)+(?![\dA-F])/, "number"],
  [/^-?(?:0x[\da-fA-F]+|\d+\.?\d*(?:[eE][+-]?\d+)?)/, "number"],
  [/^[\w$.]+(?=\s*=)/, "propertyName"],
  [/^(?:\w+\.[\w.]+|(?:module|return|call|attributes|loc|dense|dense_resource|true|false)\b)/, "keyword"],
  [/^(?:\w+|\s+)/, null],
];

const mlir = StreamLanguage.define({
  token(stream) {
    const token = TOKENS.find(([pattern]) => stream.match(pattern));
    if (!token) stream.next();
    return token?.[1] ?? null;
  },
  languageData: { commentTokens: { line: "//" } },
});

/**
 * @param {Element} parent
 * @param {string} text
 * @param {(text: string) => void} onChange
 * @param {(line: number) => void} onLine Called when the user moves the cursor.
 * @returns {Editor}
 */
export function createEditor(parent, text, onChange, onLine) {
  const view = new EditorView({
    parent,
    doc: text,
    extensions: [
      lineNumbers(),
      lintGutter(),
      highlightActiveLine(),
      highlightActiveLineGutter(),
      history(),
      bracketMatching(),
      mlir,
      syntaxHighlighting(classHighlighter),
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "MLIR text", tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, state, transactions }) => {
        if (docChanged) onChange(state.doc.toString());
        else if (transactions.some((change) => change.isUserEvent("select"))) {
          onLine(state.doc.lineAt(state.selection.main.head).number);
        }
      }),
    ],
  });
  /** @param {number} number */
  const lineAt = (number) => view.state.doc.line(Math.min(Math.max(number, 1), view.state.doc.lines));
  return {
    showLine(number) {
      const anchor = lineAt(number).from;
      view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    },
    showDiagnostics(list) {
      const marks = list.flatMap(({ severity, message, line, column }) => {
        if (!line || !column) return [];
        const { from, to } = lineAt(line);
        const start = Math.min(from + column - 1, to);
        return [{ from: start, to: view.state.wordAt(Math.min(start + 1, to))?.to ?? Math.min(start + 1, to), severity, message }];
      });
      view.dispatch(setDiagnostics(view.state, marks));
    },
    destroy: () => view.destroy(),
  };
}
