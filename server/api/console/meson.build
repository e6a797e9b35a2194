foreach name : ['index.html', 'console.css', 'icon.svg', 'activity.js', 'api.js', 'dom.js', 'form.js', 'main.js',
                'rows.js', 'top.js', 'waterfall.js']
  generated += custom_target(input: 'assets' / name, output: name + '.c', capture: true,
    command: [embed, 'lp_console_' + name.underscorify(), '@INPUT@'])
endforeach
