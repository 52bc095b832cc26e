def check(study, name, options, model_of):
    return []
