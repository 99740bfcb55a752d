/** Pages of the Temporal UI. */
export interface UiLinks {
  delegation(id: string): string;
  /** The workflows that match a visibility filter. */
  search(filter: string): string;
}

export function uiLinks(uiUrl: string, namespace: string): UiLinks {
  const workflows = `${uiUrl.replace(/\/+$/, '')}/namespaces/${encodeURIComponent(namespace)}/workflows`;
  return {
    delegation: (id) => `${workflows}/${encodeURIComponent(id)}`,
    // Terminals end a link at an apostrophe, which `encodeURIComponent` leaves.
    search: (filter) => `${workflows}?query=${encodeURIComponent(filter).replaceAll("'", '%27')}`,
  };
}
