type Kind = 'lower' | 'upper' | 'digit' | 'space' | 'mark' | 'other'

/**
 * A cautious count of the tokens in a text.
 *
 * No ratio of bytes to tokens fits both prose (over four) and digits (one), so each character is weighed by how
 * likely it is to start a token. The weights are set against the counts in the tests.
 */
export function textTokens(text: string): number {
  let tokens = 0
  let previous: Kind = 'other'
  let letters = 0
  let consonants = 0
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    const kind = kindOf(code)
    if (kind === 'lower' || kind === 'upper') {
      const continues = previous === 'upper' || (previous === 'lower' && kind === 'lower')
      if (!continues) letters = consonants = 0
      letters++
      consonants = isVowel(code) ? 0 : consonants + 1
      // A long word, a pile of consonants or a jumble of cases is unlikely to be in a vocabulary.
      if (!continues) tokens += previous === 'lower' || previous === 'digit' ? 1.3 : 1
      else if (consonants > 2 || letters > 12) tokens += 0.8
      else if (kind === 'upper') tokens += 0.55
      else tokens += letters > 3 ? 0.33 : 0.05
    } else if (kind === 'space') {
      // One space joins the word after it, but stands alone before a digit.
      tokens += kindOf(text.charCodeAt(at + 1)) === 'digit' ? 1 : previous === 'space' ? 0.12 : 0.03
    } else if (kind === 'mark') {
      tokens += code === text.charCodeAt(at - 1) ? 0.5 : previous === 'mark' ? 0.72 : 1
    } else {
      tokens += kind === 'digit' ? 1 : otherTokens(code)
    }
    previous = kind
  }
  return Math.ceil(tokens)
}

function kindOf(code: number): Kind {
  if (code >= 0x61 && code <= 0x7a) return 'lower'
  if (code >= 0x41 && code <= 0x5a) return 'upper'
  if (code >= 0x30 && code <= 0x39) return 'digit'
  if (code === 0x20) return 'space'
  return code > 0x20 && code < 0x7f ? 'mark' : 'other'
}

function isVowel(code: number): boolean {
  const lower = code | 0x20
  return lower === 0x61 || lower === 0x65 || lower === 0x69 || lower === 0x6f || lower === 0x75
}

/** A token for each byte in UTF-8, which no tokenizer exceeds, and less for scripts that all of them know well. */
function otherTokens(code: number): number {
  const cyrillic = code >= 0x400 && code <= 0x45f
  const chineseOrJapanese = (code >= 0x3000 && code <= 0x30ff) || (code >= 0x4e00 && code <= 0x9fff)
  const halfOfPair = code >= 0xd800 && code <= 0xdfff
  if (code < 0x80 || cyrillic) return 1
  return code < 0x800 || chineseOrJapanese || halfOfPair ? 2 : 3
}
