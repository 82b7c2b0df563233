import { featuresOf } from './features.js'

const RATE = 0.03

/** Softmax regression, trained by stochastic gradient descent. */
export function createModel(seed) {
  let state = seed
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647
  let weights

  const inputOf = (pixels) => Float64Array.from([1, ...featuresOf(pixels)])

  function probabilities(input) {
    weights ??= Array.from({ length: 10 }, () => new Float64Array(input.length))
    const odds = weights.map((row) => Math.exp(dot(row, input)))
    const total = odds.reduce((sum, value) => sum + value)
    return odds.map((value) => value / total)
  }

  return {
    learn(examples) {
      const order = examples.map((example) => ({ example, rank: random() })).sort((a, b) => a.rank - b.rank)
      for (const { example } of order) {
        const input = (example.input ??= inputOf(example.pixels))
        probabilities(input).forEach((probability, digit) => {
          const change = RATE * (Number(digit === example.digit) - probability)
          for (let index = 0; index < input.length; index++) weights[digit][index] += change * input[index]
        })
      }
    },
    predict(pixels) {
      const found = probabilities(inputOf(pixels))
      return found.indexOf(Math.max(...found))
    },
  }
}

function dot(a, b) {
  let sum = 0
  for (let index = 0; index < a.length; index++) sum += a[index] * b[index]
  return sum
}
