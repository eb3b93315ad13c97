name: free_bits
_target_: free_bits.FreeBits
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}
free_nats: 0.1
