const LEADING_FLAGS = /^(\^?)((?:\(\?[aimsux]+\))+)/;
/** An escape, a whole character class, one of Python's own constructs, or any other character. */
const TOKEN = /\\[^]|\[(?:\\[^]|[^\\\]])*\]|\(\?P<|\(\?P=\w+\)|\(\?#[^)]*\)|\{,\d+\}|[^]/gu;

/**
 * A pattern with the constructs of Python's dialect rewritten for ECMAScript. None of them has another use in
 * a standard pattern, so a standard one comes back unchanged.
 */
export function fromPython(pattern: string): { source: string; flags: string } {
  const [lead = '', anchor = '', inline = ''] = LEADING_FLAGS.exec(pattern) ?? [];
  const flags = ['i', 'm', 's'].filter((flag) => inline.includes(flag)).join('');
  let source = anchor;
  let inComment = false;
  for (const [token] of pattern.slice(lead.length).matchAll(TOKEN)) {
    if (inline.includes('x')) {
      inComment = token === '#' || (inComment && !token.includes('\n'));
      if (inComment || /^\s$/.test(token)) continue;
    }
    source += translate(token, flags.includes('m'));
  }
  return { source, flags };
}

function translate(token: string, multiline: boolean): string {
  if (token === '\\A') return multiline ? '(?<![^])' : '^';
  if (token === '\\Z' || token === '\\z') return multiline ? '(?![^])' : '$';
  if (token === '(?P<') return '(?<';
  if (token.startsWith('(?P=')) return `\\k<${token.slice(4, -1)}>`;
  if (token.startsWith('(?#')) return '';
  return token.startsWith('{,') ? `{0${token.slice(1)}` : token;
}
