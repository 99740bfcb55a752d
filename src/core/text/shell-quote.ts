/** A text as one word of a POSIX shell command that a person will copy. */
export function shellWord(text: string): string {
  return /^[\w.,:/@+=-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
