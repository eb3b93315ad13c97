name: rounded
_target_: rounded.Rounded
strengths: [1]
copies: ${strength}
