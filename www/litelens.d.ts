/** Importing this module defines `<lite-lens>`. docs/embedding.md lists its attributes. */
export interface LiteLensEventMap {
  /** A frame shows the model's graph. */
  ready: CustomEvent<null>;
  error: CustomEvent<{ message: string }>;
  /** Null when nothing is selected, or something that is no op. */
  select: CustomEvent<{ index: number; name: string } | null>;
}

type Events = LiteLensEventMap & Omit<HTMLElementEventMap, keyof LiteLensEventMap>;

export class LiteLens extends HTMLElement {
  /** Takes a file, its bytes or its URL. Resolves once the graph is drawn. */
  load(source: Blob | BufferSource | string | URL): Promise<void>;
  /** Selects an op of the function that is shown, and brings it into view. */
  select(index: number): void;
  /** Where an op's node is in the viewport, or null if it has none. */
  boundsOf(index: number): DOMRect | null;

  addEventListener<K extends keyof Events>(type: K, listener: (event: Events[K]) => void, options?: boolean | AddEventListenerOptions): void;
  addEventListener(type: string, listener: EventListenerOrEventListenerObject, options?: boolean | AddEventListenerOptions): void;
}

declare global {
  interface HTMLElementTagNameMap {
    "lite-lens": LiteLens;
  }
}
