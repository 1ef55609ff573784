<!-- A gaming PC: full speed until a game wants the card. Join a lab with "pleatctl join". -->
<config>
  <user v='Anonymous'/>

  <!-- Pause for these programs, Wine and Proton games included, and for any other that keeps the GPU busy. -->
  <pause-while-running v='cs2, Cyberpunk2077.exe, obs'/>
  <yield-gpu v='true'/>

  <!-- Keep the desktop smooth and the fans bearable. -->
  <active-usage v='60'/>
  <max-temperature v='75'/>
</config>
