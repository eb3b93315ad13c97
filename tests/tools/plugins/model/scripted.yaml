name: scripted
_target_: scripted.Scripted
strengths: [1, 2, 3]
beta: ${strength}
