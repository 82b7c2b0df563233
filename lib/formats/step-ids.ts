/** A step's id, or a part of one, without repeat suffixes such as `#2`. */
export function unnumbered(id: string): string {
  return id.replace(/#[^/]*/g, '')
}

/** Whether a step's id ends in these names. A name with no `#2` stands for every repeat, and `#1` for the first. */
export function endsIn(id: string, ending: string): boolean {
  const segments = id.split('/')
  const wanted = ending.split('/')
  return wanted.every((name, index) => {
    const segment = segments.at(index - wanted.length)
    return segment !== undefined && (segment === name || unnumbered(segment) === name || `${segment}#1` === name)
  })
}
