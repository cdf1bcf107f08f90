foreach name, source : sources
  py.extension_module(
    name, source, c_args: c_args + level_args, include_directories: '..',
    install: true, subdir: package / level,
  )
endforeach
