import { step } from 'stepbook'

export default async function oneStep(): Promise<number> {
  return step('double', 21, (half: number) => half * 2)
}
